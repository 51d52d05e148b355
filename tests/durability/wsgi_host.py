"""A host application for gunicorn."""

import os

from flask import Flask, request

from greenroom import Approve, BlockingRuntime, Definition
from greenroom.testing import ScriptedModel, call
from tests.durability.helpers import payer


def reply(asked):
    if asked.messages[-1].text == "pay":
        return call("pay")
    return str(sum(message.role == "user" for message in asked.messages))


app = Flask(__name__)
runtime = BlockingRuntime(
    model=ScriptedModel(reply),
    definitions=[Definition(name="clerk")],
    tools=[payer([], approval=True)],
    store=os.environ["STORE"],
)


@app.post("/run")
def run():
    return {**runtime.run("clerk", **request.json).to_json(), "worker": os.getpid()}


@app.post("/approve")
def approve():
    waiting = runtime.get_run(request.json["run_id"])
    waiting.answer(request.json["id"], Approve())
    return waiting.result().to_json()
