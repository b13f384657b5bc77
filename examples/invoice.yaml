id: invoice
description: Read an invoice, and check that it adds up.
model: default
prompt: Extract the invoice. Copy numbers and names exactly as they are written.
spans: true
schema:
  type: object
  required: [issuer, number, date, currency, lines, adjustments, total]
  properties:
    issuer: {type: string, x-grounded: true}
    number: {type: string, x-grounded: true}
    date: {type: string, format: date, x-grounded: true}
    currency: {type: string, pattern: '^[A-Z]{3}$'}
    lines: {type: array, items: {$ref: '#/$defs/line'}}
    adjustments:
      description: Tax, shipping and discounts that the lines do not include. A discount is negative.
      type: array
      items: {$ref: '#/$defs/line'}
    total: {type: number, x-grounded: true}
  $defs:
    line:
      type: object
      required: [description, amount]
      properties:
        description: {type: string}
        amount: {type: number}
rules:
  - rule: near(sum(lines.map(l, l.amount)) + sum(adjustments.map(a, a.amount)), total)
    message: the lines and adjustments must add up to the total
