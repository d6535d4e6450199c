"""A stand-in for W&B on loopback: as much of its API as the real client needs for our calls."""

import gzip
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


class Service(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.views, self.is_down, self.is_refusing = {}, [], False, False
        Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def answer(self, query, given):
        name = re.search(r"(?:query|mutation) (\w+)", query)[1]
        if name == "UpsertBucket":
            key = given.get("name") or given["id"]
            run = self.runs.setdefault(key, {"history": [], "summary": "{}"})
            run |= {field: value for field, value in given.items() if value}
            project = {"name": run["project"], "entity": {"name": "lab"}}
            return {"upsertBucket": {"bucket": {"id": key, "name": key, "project": project}}}
        if name == "RunResumeStatus" and (run := self.runs.get(given["name"])):
            bucket = {"id": given["name"], "name": given["name"], "config": run["config"]}
            bucket |= {"summaryMetrics": run["summary"], "historyLineCount": len(run["history"])}
            bucket |= {"historyTail": json.dumps([json.dumps(row) for row in run["history"][-1:]])}
            bucket |= {"eventsTail": "[]", "eventsLineCount": 0, "logLineCount": 0}
            bucket |= {"wandbConfig": '{"t": 1}'}
            return {"model": {"bucket": bucket}}
        if name == "Run" and (run := self.runs.get(given["name"])):
            found = {"id": given["name"], "name": given["name"], "state": "finished", "tags": []}
            found |= {"config": run["config"], "summaryMetrics": run["summary"]}
            found |= {"group": run.get("groupName"), "jobType": run["jobType"], "notes": None}
            found |= {"displayName": run.get("displayName"), "description": None, "sweepName": None}
            return {"project": {"run": found}}
        if name == "UpsertView2":
            self.views.append(given)
            return {"upsertView": {"view": {"id": "1", "name": given["name"]}}}
        if name == "CreateRunFiles":
            files = [{"name": file, "uploadUrl": f"{self.url}/{file}"} for file in given["files"]]
            return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}
        if name == "CreateArtifact":  # as if it had the contents already
            return {"createArtifact": {"artifact": {"id": "1", "state": "COMMITTED"}}}
        return {"project": None, "viewer": {"id": "1", "entity": "lab", "username": "lab"}}

    def take(self, key, files):
        run = self.runs[key]
        run["history"] += map(json.loads, files.get("wandb-history.jsonl", {}).get("content", []))
        run["summary"] = files.get("wandb-summary.json", {}).get("content", [run["summary"]])[-1]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, reply = self.rfile.read(int(self.headers["Content-Length"])), {}
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        if self.server.is_down:
            return  # hangs up
        if self.server.is_refusing:
            reply = {"errors": [{"message": "permission denied"}]}
        elif self.path == "/graphql":
            request = json.loads(body)
            reply = {"data": self.server.answer(request["query"], request.get("variables") or {})}
        elif self.path.endswith("/file_stream"):
            self.server.take(self.path.split("/")[-2], json.loads(body).get("files") or {})
        self.send_response(403 if self.server.is_refusing else 200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def do_PUT(self):
        self.do_POST()

    def log_message(self, *_):
        pass
