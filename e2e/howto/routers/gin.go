package routers

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/runtime/ginadapter"
	"github.com/idemgen/idemgen/runtime/middleware"
)

// Gin routes to a generated handler and to one of its own.
func Gin(api *IdempotentService, idem *middleware.Middleware) *gin.Engine {
	r := gin.New()
	r.Use(ginSignIn)
	r.POST("/items/:item/buy", ginadapter.Handler[*gin.Context](api.BuyHandler()))
	r.POST("/items/:item/reserve", ginadapter.Protect(idem, ginReserve))
	return r
}

func ginSignIn(c *gin.Context) {
	c.Request = c.Request.WithContext(auth.WithTenant(c.Request.Context(), auth.Authenticate(c.Request)))
}

func ginReserve(c *gin.Context) {
	id, err := reserve(c.Request.Context(), c.Param("item"))
	if err != nil {
		c.JSON(http.StatusConflict, gin.H{"message": err.Error()})
		return
	}
	c.JSON(http.StatusCreated, id)
}
