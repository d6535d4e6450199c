"""python serve.py MODEL PORT answers each POST of an image with JSON."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from rcl.base.errors import UserError
from rcl.prediction.predictor import Predictor

predictor = Predictor(sys.argv[1])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        size = self.headers.get("Content-Length", "")
        if not size.isdecimal() or int(size) > 50_000_000:
            self.send_error(413, "Send an image of up to 50 MB")
            return
        try:
            (answer,) = predictor.predict(self.rfile.read(int(size)))
        except UserError as error:
            self.send_error(400, explain=str(error))
            return
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"classes": answer.classes, "scores": answer.scores}).encode())


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
