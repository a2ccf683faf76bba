package routers

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/runtime/middleware"
)

// Gin routes to a generated handler and to one of its own.
func Gin(api *IdempotentService, idem *middleware.Middleware) *gin.Engine {
	r := gin.New()
	r.Use(ginSignIn, ginBridge)
	r.POST("/items/:item/buy", gin.WrapH(api.BuyHandler()))
	r.POST("/items/:item/reserve", ginProtect(r, idem), ginReserve)
	return r
}

func ginSignIn(c *gin.Context) { c.Set("tenant", auth.Authenticate(c.Request)) }

func ginBridge(c *gin.Context) {
	c.Request = c.Request.WithContext(auth.WithTenant(c.Request.Context(), c.GetString("tenant")))
	for _, p := range c.Params {
		c.Request.SetPathValue(p.Key, p.Value)
	}
}

func ginProtect(engine *gin.Engine, idem *middleware.Middleware) gin.HandlerFunc {
	return func(c *gin.Context) {
		writer, request := c.Writer, c.Request
		idem.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// This is the only constructor that gin has for its writer.
			c.Writer, c.Request = gin.CreateTestContextOnly(w, engine).Writer, r
			if c.Next(); len(c.Errors) == 0 {
				c.Writer.WriteHeaderNow()
			}
		})).ServeHTTP(writer, request)
		c.Writer, c.Request = writer, request
		c.Abort() // or gin would run the handler after a replay
	}
}

func ginReserve(c *gin.Context) {
	id, err := reserve(c.Request.Context(), c.Param("item"))
	if err != nil {
		c.JSON(http.StatusConflict, gin.H{"message": err.Error()})
		return
	}
	c.JSON(http.StatusCreated, id)
}
