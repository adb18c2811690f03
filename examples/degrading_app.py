"""A chat service that gets plainer instead of failing, when the agent advises it to.

inferslo run &
OPENAI_BASE_URL=http://127.0.0.1:8080/v1 OPENAI_API_KEY=none MODEL=smol uvicorn examples.degrading_app:app
curl localhost:8000/chat --json '{"text": "Hello"}'

For an agent elsewhere, set INFERSLO_DESTINATION to its URL and INFERSLO_TOKEN to its token.
"""

import asyncio
import os
from typing import Any

from fastapi import FastAPI, HTTPException
from openai import AsyncOpenAI, RateLimitError
from pydantic import BaseModel

from inferslo.instrument import AdviceClient, Fallback, Limits, degraded, instrument_client, labelled

MODEL = os.environ.get("MODEL", "gpt-4o-mini")

advice = AdviceClient()
client = instrument_client(
    AsyncOpenAI(),
    advice=advice,
    apply=["cap_output_tokens", "smaller_model", "fail_over", "limit_concurrency"],
    fallbacks={"cpu": Fallback(os.environ.get("CPU_BASE_URL", "http://127.0.0.1:8081/v1"), provider="cpu")},
    limits=Limits(max_prompt_bytes=100_000, max_output_tokens=1024, timeout_seconds=60, max_retries=1),
)
slow_lane = asyncio.Lock()
app = FastAPI()


class Question(BaseModel):
    text: str
    background: bool = False


@app.post("/chat")
async def chat(question: Question) -> dict[str, Any]:
    priority = "low" if question.background else "high"
    with labelled(route="/chat", priority=priority):
        # The transport cannot know how this service queues, so this action is ours to take.
        queue = advice.get("queue_noncritical", model=MODEL)
        if queue and priority in queue.parameters["priorities"]:
            async with slow_lane:
                with degraded():
                    return await answer(question.text)
        return await answer(question.text)


async def answer(text: str) -> dict[str, Any]:
    try:
        reply = await client.chat.completions.create(
            model=MODEL, messages=[{"role": "user", "content": text}]
        )
    except RateLimitError:
        raise HTTPException(429, "We are busy. Please try again in a moment.") from None
    return {"text": reply.choices[0].message.content, "shortened": reply.choices[0].finish_reason == "length"}
