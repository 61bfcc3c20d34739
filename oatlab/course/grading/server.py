"""The marking pages, served by Tornado on this machine. Each keystroke goes to the store."""

import asyncio
import contextlib
import io
import json
import secrets
import time
import webbrowser
from pathlib import Path

from tornado import web

from oatlab.course.grading import marks, pages, reports
from oatlab.course.grading.store import Edit, Store
from oatlab.course.grading.work import load_class
from oatlab.course.marking import Scheme
from oatlab.messages import UserError, announce


def serve(out: Path, port: int, open_browser: bool) -> None:
    store, scheme = reports.open_grades(out)
    # It is kept, so that a page left open goes on saving when the server is started again.
    store.set(token=(token := store.get("token") or secrets.token_urlsafe(24)))

    async def run() -> None:
        application = web.Application([("/([^/]*)/?(.*)", _Handler, {"store": store})])
        try:
            application.listen(port, "127.0.0.1")
        except (OSError, OverflowError) as error:
            raise UserError(f"Port {port} cannot be used ({error}). Give another --port.") from None
        address = f"http://127.0.0.1:{port}/{token}/"
        announce(f"Mark {scheme.name} at {address}\nPress Ctrl+C here when you have finished.")
        if open_browser:
            webbrowser.open(address)
        await asyncio.Event().wait()

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(run())
    with reports.locked(out):
        reports.publish(*reports.open_grades(out))


class _Handler(web.RequestHandler):
    def initialize(self, store: Store) -> None:
        self.store = store

    def prepare(self) -> None:
        if not secrets.compare_digest(self.path_args[0].encode(), self.store.get("token").encode()):
            raise web.HTTPError(403, reason="Use the address that `oatlab mark` printed")
        self.set_header("Cache-Control", "no-store")
        self.scheme = Scheme.from_outline(self.store.get("scheme"))
        self.parts = {part.id: part for part in self.scheme.parts}

    def get(self, _: str, name: str) -> None:
        store, scheme = self.store, self.scheme
        if not name:
            try:
                with (
                    reports.locked(store.out, wait=False),
                    contextlib.redirect_stdout(io.StringIO()),
                ):
                    works, problem = reports.publish(store, scheme), ""
            except UserError as error:
                works, problem = load_class(store, scheme), str(error)
            self.write(pages.overview(store, works, scheme, live=True, problem=problem))
        elif part := self.parts.get(name.removeprefix("questions/")):
            works = load_class(store, scheme)
            self.write(pages.render("question", store, scheme, works=works, part=part))
        elif name in (*store.get("pages", []), reports.GRADEBOOK):
            self.set_header("Content-Type", f"text/{name.rpartition('.')[2]}; charset=utf-8")
            self.write((store.out / name).read_bytes())
        else:
            raise web.HTTPError(404)

    def post(self, _: str, name: str) -> None:
        if name == "choose":
            self.store.choose(int(self.get_argument("file")), time.time())
            return self.redirect(".", status=303)
        typed = json.loads(self.request.body)
        part, fields, problem = self.parts[typed["part"]], {typed["field"]: typed["value"]}, ""
        if "mark" in fields:
            try:
                fields = {"mark": marks.read_mark(typed["value"], part), "answer": typed["answer"]}
            except UserError as error:
                # On the way to a bad 12 the 1 was saved, so the mark from before is put back.
                fields, problem = {"mark": marks.read_mark(typed["before"], part)}, str(error)
        # Dated by the typing, so that what waited for the server overrides nothing newer.
        when = min(typed["time"], time.time())
        edits = [Edit(typed["target"], part.id, *field, when, "page") for field in fields.items()]
        self.store.add_edits(edits)
        self.write({"saved": fields[typed["field"]], "problem": problem})
