"""Stands in for the one call of google-cloud-pubsub that docs/producers.md makes. It publishes over REST."""

import base64
import concurrent.futures
import json
import os
import urllib.request


class PublisherClient:
    def publish(self, topic, data):
        url = f"http://{os.environ['PUBSUB_EMULATOR_HOST']}/v1/{topic}:publish"
        body = json.dumps({"messages": [{"data": base64.b64encode(data).decode()}]})
        future = concurrent.futures.Future()
        with urllib.request.urlopen(url, body.encode()) as response:
            future.set_result(json.load(response)["messageIds"][0])
        return future
