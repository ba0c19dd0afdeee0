import json
from argparse import ArgumentParser
from typing import Any

from bindings.models import PullState
from bindings.pods.explain import UNCONFIRMED, Question, explain
from controlplane.access.actor import Actor
from controlplane.management import base


class Command(base.PortableCommand):
    help = "Say why a pull works or fails: for a pod, or for an image and an account."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("cluster", metavar="CLUSTER")
        parser.add_argument("namespace", metavar="NAMESPACE")
        parser.add_argument("pod", metavar="POD", nargs="?", default="")
        parser.add_argument("--image", default="")
        parser.add_argument("--service-account", default="", help="with --image (default: default)")
        parser.add_argument("-o", "--output", choices=("text", "json"), default="text")

    def run(self, **options: Any) -> int:
        names = ("cluster", "namespace", "pod", "image", "service_account")
        given = {name: options[name] for name in names}
        answer = self.remote.read("explain/", given) if self.remote else explain(Actor.operator(), Question(**given))
        if options["output"] == "json":
            self.stdout.write(json.dumps(answer, indent=2))
        else:
            for verdict in answer["images"]:
                lines = [verdict["image"], *(f"  ok    {step}" for step in verdict["steps"])]
                lines.append(f"  {'ok  ' if verdict['ok'] else 'FAIL'}  {verdict['reason']}: {verdict['message']}")
                lines += [f"  note  {UNCONFIRMED}"] if verdict.get("pull") == PullState.UNCHECKED else []
                self.stdout.write("\n".join([*lines, *([f"  fix   {verdict['fix']}"] if verdict["fix"] else [])]))
        return 0 if answer["ok"] else base.FAILED
