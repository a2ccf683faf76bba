openapi: 3.0.3
info: {title: Shop, version: "1"}
paths:
  /orders:
    post:
      operationId: createOrder
      responses:
        "201": {description: The order is placed.}
  /sessions:
    post:
      operationId: signIn
      responses:
        "204": {description: The caller is signed in.}
