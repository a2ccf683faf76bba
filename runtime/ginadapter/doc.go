// Package ginadapter serves protected handlers on gin. It does not import gin, and
// so adds nothing to the dependencies of a program that has another router.
//
// What gin's Context.Set stored under a string is in the call's context, for
// ctx.Value. A handler may pass its *gin.Context down as the context.
//
// To read other values of the request's context, such as those that WithTxContext adds,
// set gin's ContextWithFallback or use c.Request.Context().
//
// If you have middleware that turns c.Error into a response, put it after the [Protect]
// middleware, so that it runs inside. An error with no response when Protect ends counts
// as a 500. So does an error after which the chain is aborted, as when rendering fails.
package ginadapter
