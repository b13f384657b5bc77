id: ticket-triage
description: Sort a support ticket.
model: cheap
systemPrompt: You sort support tickets. Pick the closest category, and keep the summary to one sentence.
outputSchema:
  category: {enum: [billing, bug, account, other]}
  urgent: {type: boolean, description: Whether the customer cannot work or is losing money}
  summary: {type: string, maxLength: 200}
  order: {type: string, required: false, description: "The order number, if one is given"}
maxRetries: 2
