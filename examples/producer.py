"""Sends one job and prints its result. First: pip install pika; fieldmill extractors add examples/triage.yaml"""

import json
import os
import uuid

import pika

url = os.environ.get("FIELDMILL_BROKER__URL", "amqp://127.0.0.1:5672/%2f")
with pika.BlockingConnection(pika.URLParameters(url)) as connection:
    channel = connection.channel()
    channel.confirm_delivery()
    replies = channel.queue_declare("", exclusive=True).method.queue

    job = {"id": str(uuid.uuid4()), "batch": "inbox", "extractor": "ticket-triage", "content": "Order 1042 was charged twice."}
    properties = pika.BasicProperties(delivery_mode=2, reply_to=replies)
    channel.basic_publish("fieldmill.jobs", "", json.dumps(job), properties, mandatory=True)

    _, _, result = next(channel.consume(replies, auto_ack=True))
    print(result.decode())
