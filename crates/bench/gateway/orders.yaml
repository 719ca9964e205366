openapi: 3.1.0
info: { title: Orders, version: "1" }
paths:
  /orders/{order}:
    get:
      operationId: getOrder
      summary: Gives an order.
      parameters:
        - { name: order, in: path, required: true, schema: { type: integer, minimum: 1 } }
      responses:
        "200": { $ref: "#/components/responses/Order" }
  /orders/{order}/payments:
    post:
      operationId: payOrder
      summary: Pays for an order.
      parameters:
        - { name: order, in: path, required: true, schema: { type: integer, minimum: 1 } }
      responses:
        "200": { $ref: "#/components/responses/Order" }
components:
  responses:
    Order:
      description: The order.
      content:
        application/json:
          schema:
            type: object
            required: [order, item, cents]
            properties:
              order: { type: integer }
              item: { type: string }
              cents: { type: integer }
