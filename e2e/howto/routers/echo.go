package routers

import (
	"net/http"

	"github.com/labstack/echo/v5"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/runtime/middleware"
)

// Echo routes to a generated handler and to one of its own.
func Echo(api *IdempotentService, idem *middleware.Middleware) *echo.Echo {
	e := echo.New()
	e.Use(echoSignIn, echoBridge)
	e.POST("/items/:item/buy", echo.WrapHandler(api.BuyHandler()))
	e.POST("/items/:item/reserve", echoReserve, echoProtect(idem))
	return e
}

func echoSignIn(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c *echo.Context) error {
		c.Set("tenant", auth.Authenticate(c.Request()))
		return next(c)
	}
}

func echoBridge(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c *echo.Context) error {
		tenant, _ := c.Get("tenant").(string)
		c.SetRequest(c.Request().WithContext(auth.WithTenant(c.Request().Context(), tenant)))
		return next(c)
	}
}

func echoProtect(idem *middleware.Middleware) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		protected := echo.WrapMiddleware(idem.Wrap)(func(c *echo.Context) error {
			if name := c.RouteInfo().Name; name == echo.NotFoundRouteName || name == echo.MethodNotAllowedRouteName {
				middleware.NoRoute(c.Request())
			}
			err := next(c)
			if r, _ := echo.UnwrapResponse(c.Response()); err != nil && r != nil && r.Committed {
				r.Unwrap().WriteHeader(http.StatusInternalServerError) // it failed in the middle of its response
			} else if err != nil {
				c.Echo().HTTPErrorHandler(c, err) // here, so that its status decides the outcome
			}
			return err
		})
		return func(c *echo.Context) error {
			defer c.SetRequest(c.Request())
			defer c.SetResponse(c.Response())
			return protected(c)
		}
	}
}

func echoReserve(c *echo.Context) error {
	id, err := reserve(c.Request().Context(), c.Param("item"))
	if err != nil {
		return echo.NewHTTPError(http.StatusConflict, err.Error())
	}
	return c.JSON(http.StatusCreated, id)
}
