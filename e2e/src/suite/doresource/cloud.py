"""moto on port 5000. On port 8000, a Pulumi registry, and what the test wants to know of moto."""

import base64
import http.server
import json
import logging
import urllib.parse
import urllib.request

import boto3
from moto.server import ThreadedMotoServer

MOTO = "http://127.0.0.1:5000"


def schema(name):
    """The schema names the provider's path on the machine that made it."""
    with open(f"/opt/schemas/{name}.json") as file:
        document = json.load(file)
    given = document["parameterization"]
    parameter = json.loads(base64.b64decode(given["parameter"]))
    parameter["local"]["path"] = f"/terraform-provider-{name}"
    given["parameter"] = base64.b64encode(json.dumps(parameter).encode()).decode()
    return document


def client(service, region, key="made-up", secret="made-up", token=None):
    return boto3.client(service, region, endpoint_url=MOTO, aws_access_key_id=key,
                        aws_secret_access_key=secret, aws_session_token=token)


def contents(account, region):
    role = client("sts", region).assume_role(RoleArn=f"arn:aws:iam::{account}:role/test", RoleSessionName="test")
    keys = [role["Credentials"][key] for key in ["AccessKeyId", "SecretAccessKey", "SessionToken"]]
    ec2, rds = client("ec2", region, *keys), client("rds", region, *keys)
    return {
        "vpcs": [it.get("Tags") for it in ec2.describe_vpcs()["Vpcs"] if not it["IsDefault"]],
        "subnets": [it["CidrBlock"] for it in ec2.describe_subnets()["Subnets"] if not it["DefaultForAz"]],
        "groups": [it["DBSubnetGroupName"] for it in rds.describe_db_subnet_groups()["DBSubnetGroups"]],
        "instances": [it["AllocatedStorage"] for it in rds.describe_db_instances()["DBInstances"]],
        "snapshots": [it["DBSnapshotIdentifier"] for it in rds.describe_db_snapshots(SnapshotType="manual")["DBSnapshots"]],
    }


def sent(field):
    """The values that requests have had for a field."""
    with urllib.request.urlopen(f"{MOTO}/moto-api/recorder/download-recording") as recording:
        requests = [json.loads(line) for line in recording if line.strip()]
    bodies = [base64.b64decode(it["body"]).decode() if it["body_encoded"] else it["body"] or "" for it in requests]
    return sorted({value for body in bodies for value in urllib.parse.parse_qs(body).get(field, [])})


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        match self.path.strip("/").split("/"):
            case ["api", *_, name, "versions", version]:
                answer = {"version": version, "schemaURL": f"http://{self.headers['Host']}/schema/{name}"}
            case ["schema", name]:
                answer = schema(name)
            case ["contents", account, region]:
                answer = contents(account, region)
            case ["sent", field]:
                answer = sent(field)
            case _:
                return self.send_error(404)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


logging.getLogger("werkzeug").setLevel(logging.WARNING)
ThreadedMotoServer(port=5000).start()
# Loading these takes a while, which is better spent before a provider waits.
contents("999999999999", "eu-west-1")
http.server.ThreadingHTTPServer(("", 8000), Handler).serve_forever()
