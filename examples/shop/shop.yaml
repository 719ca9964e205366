openapi: 3.1.0
info:
  title: Shop
  version: "1"
paths:
  /products/search:
    post:
      operationId: searchProducts
      summary: Finds the products whose name has a text.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [text]
              properties:
                text: { type: string }
      responses:
        "200": { description: The products. }
  /orders/{id}:
    get:
      operationId: getOrder
      summary: Gives an order, with the refunds that have been paid for it.
      parameters:
        - { name: id, in: path, required: true, schema: { type: integer, minimum: 1 } }
      responses:
        "200": { description: The order. }
        "404": { description: There is no such order. }
  /refunds:
    post:
      operationId: createRefund
      summary: Pays money back to the buyer of an order.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [order, cents]
              properties:
                order: { type: integer, minimum: 1 }
                cents: { type: integer, minimum: 1, maximum: 50000 }
      responses:
        "200": { description: The refund. }
