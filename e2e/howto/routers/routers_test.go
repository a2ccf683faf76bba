package routers

import (
	"net/http"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/labstack/echo/v5"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/e2e/howto/internal/try"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/ginadapter"
	"github.com/idemgen/idemgen/runtime/middleware"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.TestMode)
	testserver.Main(m)
}

func setUp(t *testing.T) (try.Database, *IdempotentService, *middleware.Middleware) {
	db := try.Open(t, try.Orders)
	api, err := NewIdempotentService(&Service{}, pgstore.New(db.Pool), ServiceScopes{Tenant: auth.TenantID})
	try.Must(t, err)
	try.ShutDown(t, api)
	idem, err := middleware.NewTransactional(pgstore.New(db.Pool), middleware.Config{Scope: auth.TenantID})
	try.Must(t, err)
	try.ShutDown(t, idem)
	return db, api, idem
}

func onEachRouter(t *testing.T, test func(try.Database, try.Caller)) {
	for _, name := range []string{"chi", "gin", "echo"} {
		t.Run(name, func(t *testing.T) {
			db, api, idem := setUp(t)
			routers := map[string]http.Handler{"chi": Chi(api, idem), "gin": Gin(api, idem), "echo": Echo(api, idem)}
			test(db, try.Serve(t, routers[name]).Key("k"))
		})
	}
}

func TestPathValueAndTenantArrive(t *testing.T) {
	for _, action := range []string{"buy", "reserve"} {
		t.Run(action, func(t *testing.T) {
			onEachRouter(t, func(db try.Database, c try.Caller) {
				tea, body := "POST /items/green%20tea/"+action, `{"amount":5}`
				first := c.Want(tea, body, "201").WantBody("1")
				c.Want(tea, body, "201 again").WantBody("1").WantHeader("Content-Type", first.Header.Get("Content-Type"))
				c.Want("POST /items/rice/"+action, body, "422 key-reused")
				c.As("globex").Want(tea, body, "201").WantBody("2")
				c.As("nobody").Want(tea, body, "401 scope-missing")
				db.Want("SELECT tenant, item FROM orders", `(acme,"green tea") (globex,"green tea")`)
			})
		})
	}
}

func TestHandlersErrorIsRolledBackAndReplayed(t *testing.T) {
	onEachRouter(t, func(db try.Database, c try.Caller) {
		first := c.Want("POST /items/saffron/reserve", "", "409")
		if retry := c.Want("POST /items/saffron/reserve", "", "409 again"); retry.Body != first.Body {
			t.Errorf("got %q and then %q", first.Body, retry.Body)
		}
		db.Want("SELECT count(*) FROM orders", "(0)")
	})
}

func TestErrorLeftForOuterMiddlewareIsNotASuccess(t *testing.T) {
	db, api, idem := setUp(t)
	e := Echo(api, idem)
	e.POST("/bare/:item", echoReserve, echo.WrapMiddleware(idem.Wrap))
	g := Gin(api, idem)
	g.POST("/bare/:item", ginadapter.Protect(idem, (*gin.Context).Next), func(c *gin.Context) {
		_, err := reserve(c.Request.Context(), c.Param("item"))
		_ = c.Error(err)
	})
	try.Serve(t, e).Key("k").Want("POST /bare/saffron", "", "500 internal")
	try.Serve(t, g).Key("k").Want("POST /bare/saffron", "", "500")
	db.Want("SELECT count(*) FROM orders", "(0)")
}

func TestGinStatusWithNoBodyIsStored(t *testing.T) {
	_, api, idem := setUp(t)
	g := Gin(api, idem)
	g.DELETE("/cart", ginadapter.Protect(idem, func(c *gin.Context) { c.Status(http.StatusNoContent) }))
	c := try.Serve(t, g).Key("k")
	c.Want("DELETE /cart", "", "204")
	c.Want("DELETE /cart", "", "204 again")
}

// wholeRouters have every route behind the middleware.
func wholeRouters(idem *middleware.Middleware) map[string]http.Handler {
	ginRoutes := func(middlewares ...gin.HandlerFunc) *gin.Engine {
		g := gin.New()
		g.HandleMethodNotAllowed = true
		g.Use(middlewares...)
		g.POST("/items/:item/reserve", ginReserve)
		g.POST("/gone", func(c *gin.Context) { c.Status(http.StatusNotFound) })
		return g
	}
	chiRoutes := func(middlewares ...func(http.Handler) http.Handler) http.Handler {
		r := chi.NewRouter()
		r.Use(middlewares...)
		r.Route("/items", func(r chi.Router) { r.Post("/{item}/reserve", chiReserve) })
		r.Post("/gone", func(w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) })
		return r
	}
	e := echo.New()
	e.Use(echoProtect(idem))
	e.POST("/items/:item/reserve", echoReserve)
	e.POST("/gone", func(*echo.Context) error { return echo.ErrNotFound })
	return map[string]http.Handler{
		"around chi": idem.Wrap(chiRoutes()), "inside chi": chiRoutes(idem.Wrap), "inside echo": e,
		"around gin": idem.Wrap(ginRoutes()), "inside gin": ginRoutes(ginadapter.Protect(idem, (*gin.Context).Next)),
	}
}

func TestOnlyTheRoutersRefusalLeavesTheKeyFree(t *testing.T) {
	db, _, idem := setUp(t)
	for name, h := range wholeRouters(idem) {
		t.Run(name, func(t *testing.T) {
			c := try.Serve(t, auth.Middleware(h)).Key(name)
			c.Want("POST /missing", "", "404")
			c.Want("POST /items/tea/missing", "", "404")
			c.Want("PUT /items/tea/reserve", "", "405")
			c.Want("POST /items/tea/reserve", "", "201")
			c.Want("POST /items/tea/reserve", "", "201 again")
			c.Key(name+" gone").Want("POST /gone", "", "404")
			c.Key(name+" gone").Want("POST /gone", "", "404 again")
		})
	}
	db.Want("SELECT count(*) FROM orders", "(5)")
}
