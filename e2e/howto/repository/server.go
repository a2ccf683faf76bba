package repository

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/runtime/ginadapter"
	"github.com/idemgen/idemgen/runtime/middleware"
	"github.com/idemgen/idemgen/runtime/pgxhandle"
)

// Wallets is what the handlers need of a [Store].
type Wallets interface {
	WalletOwner(ctx context.Context, wallet int64) (string, error)
	Move(ctx context.Context, t Transfer) (int64, error)
}

// A Server is the service's HTTP API.
type Server struct {
	http.Handler
	Shutdown func(context.Context) error
	wallets  Wallets
}

type user struct{ Name string }

// NewServer routes to wallets, which must be built on db.
func NewServer(db *pgxhandle.DB, wallets Wallets) (*Server, error) {
	scope := ginadapter.Scope("user", func(u user) string { return u.Name })
	idem, err := middleware.NewTransactional(db.Store(), middleware.Config{Scope: scope})
	if err != nil {
		return nil, err
	}
	router := gin.New()
	s := &Server{router, idem.Shutdown, wallets}
	router.POST("/transfers", signIn, ginadapter.Protect(idem, s.transfer))
	return s, nil
}

func signIn(c *gin.Context) {
	if name := auth.Authenticate(c.Request); name != "" {
		c.Set("user", user{name})
	}
}

func (s *Server) transfer(c *gin.Context) {
	var t Transfer
	if c.BindJSON(&t) != nil {
		return
	}
	owner, err := s.wallets.WalletOwner(c, t.From)
	if err == nil && c.MustGet("user") != (user{owner}) {
		c.Status(http.StatusForbidden)
		return
	}
	var id int64
	if err == nil {
		id, err = s.wallets.Move(c, t)
	}
	if err != nil {
		_ = c.AbortWithError(http.StatusInternalServerError, err)
		return
	}
	c.JSON(http.StatusCreated, id)
}
