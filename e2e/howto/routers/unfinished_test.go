package routers

import (
	"bytes"
	"errors"
	"html/template"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/labstack/echo/v5"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/e2e/howto/internal/try"
	"github.com/idemgen/idemgen/runtime/ginadapter"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/middleware"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBuffer) has(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), text)
}

func withImplicitOK(t *testing.T, db try.Database, implicitOK bool) (*middleware.Middleware, *logBuffer) {
	log := new(logBuffer)
	idem, err := middleware.NewTransactional(pgstore.New(db.Pool), middleware.Config{Scope: auth.TenantID, ImplicitOK: implicitOK},
		idempotent.WithLogger(slog.New(slog.NewTextHandler(log, nil))))
	try.Must(t, err)
	try.ShutDown(t, idem)
	return idem, log
}

// outsideTheChain calls middleware as oapi-codegen's wrapper for gin does.
func outsideTheChain(middleware, handler gin.HandlerFunc) gin.HandlerFunc {
	return func(c *gin.Context) {
		if middleware(c); !c.IsAborted() {
			handler(c)
		}
	}
}

func TestGinHandlerThatDidNotRunIsNoSuccess(t *testing.T) {
	db := try.Open(t, try.Orders)
	for key, implicitOK := range map[string]bool{"explicit": false, "implicit": true} {
		idem, log := withImplicitOK(t, db, implicitOK)
		protect := ginadapter.Protect(idem, (*gin.Context).Next)
		g := gin.New()
		g.Use(ginSignIn)
		g.POST("/outside/:item", outsideTheChain(protect, ginReserve))
		g.POST("/aborted/:item", protect, (*gin.Context).Abort, ginReserve)
		g.POST("/mounted/:item", protect, outsideTheChain(func(*gin.Context) {}, ginReserve))
		c := try.Serve(t, g).Key(key)
		if c.Want("POST /outside/tea", "", "500 internal"); !log.has("router.Use") {
			t.Error("the log does not say where to mount it")
		}
		c.Want("POST /aborted/tea", "", "500")
		c.Want("POST /mounted/tea", "", "201")
		c.Want("POST /mounted/tea", "", "201 again")
	}
	db.Want("SELECT count(*) FROM orders", "(2)")
}

func TestSilentGinHandlerNeedsImplicitOK(t *testing.T) {
	db := try.Open(t, try.Orders)
	for implicitOK, answers := range map[bool][]string{false: {"500 internal", "500 internal"}, true: {"200", "200 again"}} {
		idem, _ := withImplicitOK(t, db, implicitOK)
		g := gin.New()
		g.POST("/silent", ginSignIn, ginadapter.Protect(idem, func(c *gin.Context) { _, _ = reserve(c, "tea") }))
		g.POST("/said", ginSignIn, ginadapter.Protect(idem, func(c *gin.Context) { c.Status(http.StatusOK) }))
		c := try.Serve(t, g).Key(answers[0])
		c.Want("POST /silent", "", answers[0])
		c.Want("POST /silent", "", answers[1])
		c.Key("said "+answers[0]).Want("POST /said", "", "200")
	}
	db.Want("SELECT count(*) FROM orders", "(1)")
}

func TestFailureInTheMiddleOfAResponseIsNoSuccess(t *testing.T) {
	db, _, idem := setUp(t)
	begin := func(w http.ResponseWriter, r *http.Request) {
		_, _ = reserve(r.Context(), "tea")
		_, _ = io.WriteString(w, `{"id":`)
	}
	r := chi.NewRouter()
	r.With(idem.Wrap, chimiddleware.Recoverer).Post("/", func(w http.ResponseWriter, r *http.Request) { begin(w, r); panic("half-way") })
	recovers := gin.New()
	recovers.POST("/", ginadapter.Protect(idem, (*gin.Context).Next), gin.RecoveryWithWriter(nil), func(c *gin.Context) {
		begin(c.Writer, c.Request)
		panic("half-way")
	})
	renders := gin.New()
	renders.SetHTMLTemplate(template.Must(template.New("page").Parse("begun {{index . 1}}")))
	renders.POST("/", ginadapter.Protect(idem, func(c *gin.Context) {
		_, _ = reserve(c, "tea")
		c.HTML(http.StatusOK, "page", []int{})
	}))
	e := echo.New()
	e.POST("/", func(c *echo.Context) error { begin(c.Response(), c.Request()); return errors.New("half-way") }, echoProtect(idem))
	for name, h := range map[string]http.Handler{"chi": r, "gin recovers": recovers, "gin renders": renders, "echo": e} {
		t.Run(name, func(t *testing.T) {
			c := try.Serve(t, auth.Middleware(h)).Key(name)
			c.Want("POST /", "", "500 internal")
			c.Want("POST /", "", "500 internal")
		})
	}
	db.Want("SELECT count(*) FROM orders", "(0)")
}
