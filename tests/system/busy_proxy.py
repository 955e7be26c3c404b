"""Passes requests on to an S3 server, but answers some with 503. It prints the method of each."""

import random
import sys

import aiohttp
import yarl
from aiohttp import web

ADDRESS, PORT, SERVER = sys.argv[1:]
SLOW_DOWN = (
    "<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"
)
chance = random.Random(0)


async def relay(request):
    body = await request.read()
    if chance.random() < 0.1:
        print(request.method, flush=True)
        return web.Response(status=503, text=SLOW_DOWN, content_type="application/xml")
    url = yarl.URL(SERVER + request.raw_path, encoded=True)
    options = {"headers": request.headers, "data": body, "skip_auto_headers": ["Content-Type"]}
    async with aiohttp.request(request.method, url, auto_decompress=False, **options) as answer:
        headers = {k: v for k, v in answer.headers.items() if k != "Transfer-Encoding"}
        return web.Response(status=answer.status, headers=headers, body=await answer.read())


app = web.Application(client_max_size=2**30)
app.router.add_route("*", "/{path:.*}", relay)
web.run_app(app, host=ADDRESS, port=int(PORT), print=lambda text: print(text, file=sys.stderr))
