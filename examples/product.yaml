id: product
description: Read a shop's page from its markup and layout, with no model.
mode: fast
schema:
  name: {type: string}
  price: {type: number}
  currency: {type: string, required: false}
  sku: {type: string, required: false}
  brand: {type: string, required: false}
