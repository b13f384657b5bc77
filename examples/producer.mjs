// Sends one job and prints its result. First: npm install amqplib; fieldmill extractors add examples/triage.yaml
import { randomUUID } from "node:crypto";
import amqp from "amqplib";

const connection = await amqp.connect(process.env.FIELDMILL_BROKER__URL ?? "amqp://127.0.0.1:5672/%2f");
const channel = await connection.createConfirmChannel();
const { queue: replies } = await channel.assertQueue("", { exclusive: true });

const job = { id: randomUUID(), batch: "inbox", extractor: "ticket-triage", content: "Order 1042 was charged twice." };
channel.publish("fieldmill.jobs", "", Buffer.from(JSON.stringify(job)), { persistent: true, replyTo: replies });
await channel.waitForConfirms();

const result = await new Promise((resolve) => channel.consume(replies, resolve, { noAck: true }));
console.log(result.content.toString());
await connection.close();
