"""An application that adds the middleware as vLLM does: by class, with no arguments."""

import asyncio

from fastapi import FastAPI, Request
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import StreamingResponse

from inferslo.instrument import Middleware
from tests.instrument.mocks import CHAT, COMPLETION, MARKER, ROLE, TOKEN

app = FastAPI()
app.add_middleware(GZipMiddleware, minimum_size=1)
app.add_middleware(Middleware)
waiting = set()


@app.get("/health")
async def health():
    return sorted(waiting)


@app.post("/v1/chat/completions")
async def chat(request: Request):
    asked = await request.json()

    async def events():
        for event in CHAT if asked["model"] == "good" else [ROLE, TOKEN]:
            await asyncio.sleep(0.03 * (event is TOKEN))
            yield event
        if asked["model"] == "crashing":
            raise RuntimeError(f"CUDA out of memory {MARKER}")
        await asyncio.sleep(600 * (asked["model"] == "endless"))

    return StreamingResponse(events(), media_type="text/event-stream") if asked.get("stream") else COMPLETION


@app.post("/users/{name}/predict")
async def predict(name: str, asked: dict, request: Request):
    request.scope["inferslo"].tenant = "acme"
    if asked.get("fail"):
        raise TimeoutError(MARKER)
    waiting.add(name)
    await asyncio.sleep(asked.get("seconds", 0))
    return {"label": MARKER}


@app.post("/watching")
async def watching(asked: dict, request: Request):
    waiting.add("watching")
    while not await request.is_disconnected():
        await asyncio.sleep(0.01)
    waiting.remove("watching")
