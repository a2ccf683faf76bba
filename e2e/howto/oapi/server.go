// Package oapi protects a gin server that oapi-codegen has generated. To make api.gen.go again, run
//
//	oapi-codegen -package oapi -generate gin -o api.gen.go openapi.yaml
package oapi

import (
	"database/sql"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/runtime/ginadapter"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/middleware"
)

// NewRouter takes a handle from sqlhandle.New, and a store on the same database.
func NewRouter(db *sql.DB, store idempotent.TxStore[*sql.Tx]) (*gin.Engine, *middleware.Middleware, error) {
	idem, err := middleware.NewTransactional(store, middleware.Config{Scope: auth.TenantID})
	if err != nil {
		return nil, nil, err
	}
	r := gin.New()
	r.Use(authenticate, func(c *gin.Context) {
		if c.FullPath() != "/sessions" { // its caller is not known yet
			ginadapter.Protect(idem, (*gin.Context).Next)(c)
		}
	})
	RegisterHandlers(r, server{db})
	return r, idem, nil
}

func authenticate(c *gin.Context) {
	c.Request = c.Request.WithContext(auth.WithTenant(c.Request.Context(), auth.Authenticate(c.Request)))
}

type server struct{ db *sql.DB }

func (server) SignIn(c *gin.Context) { c.Status(http.StatusNoContent) }

func (s server) CreateOrder(c *gin.Context) {
	var id int64
	if err := s.db.QueryRowContext(c.Request.Context(), "INSERT INTO orders DEFAULT VALUES RETURNING id").Scan(&id); err != nil {
		c.Status(http.StatusInternalServerError)
		return
	}
	c.JSON(http.StatusCreated, gin.H{"id": id})
}
