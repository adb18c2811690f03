"""The HTTP application, made of every feature's routes."""

from fastapi import Depends, FastAPI, HTTPException, Request

from inferslo import __version__
from inferslo.agent.engine import Engine


def build_app(engine: Engine) -> FastAPI:
    # The interactive docs are off because they load scripts from elsewhere.
    app = FastAPI(
        title="inferslo",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        dependencies=[Depends(_refuse_web_pages)],
    )
    for feature in engine.features:
        if (router := feature.routes()) is not None:
            app.include_router(router)
    return app


async def _refuse_web_pages(request: Request) -> None:
    """Any page in the operator's browser can post to loopback. Browsers then send Origin; programs do not."""
    if request.method not in ("GET", "HEAD") and "origin" in request.headers:
        raise HTTPException(403, "web pages may not post to the agent; send it without an Origin header")
