id: contacts
description: Find who wrote a message and how to reach them.
model: local
prompt: Extract the sender's details from the message. Copy each value exactly as it is written.
schema:
  name: {type: string, description: The sender's full name}
  email: {type: string, format: email, x-grounded: true}
  company: {type: string}
