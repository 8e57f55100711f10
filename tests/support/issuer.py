"""An OIDC provider on this machine, and the tokens that it signs."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

SIGNERS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


class Issuer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Publishing)
        self.url, self.fetches, self.down = f"http://127.0.0.1:{self.server_port}", 0, False
        self.keys = [self.jwk(algorithm) for algorithm in SIGNERS]

    @staticmethod
    def jwk(algorithm, kid=None):
        public = jwt.get_algorithm_by_name(algorithm).to_jwk(SIGNERS[algorithm].public_key(), as_dict=True)
        return {**public, "kid": kid or algorithm}

    def token(self, algorithm="RS256", kid=None, key=None, **changes):
        claims = {"iss": self.url, "aud": "team", "sub": "alice", "exp": time.time() + 600, **changes}
        payload = json.dumps({name: value for name, value in claims.items() if value is not None}).encode()
        signer = None if algorithm == "none" else jwt.Key.load(key or SIGNERS[algorithm], algorithm)
        return bearer(jwt.api_jws.encode(payload, signer, algorithm, {"kid": kid or algorithm}))


class Publishing(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server
        issuer.fetches += self.path == "/keys"
        body = (
            {"keys": issuer.keys} if self.path == "/keys" else {"issuer": issuer.url, "jwks_uri": f"{issuer.url}/keys"}
        )
        self.send_response(500 if issuer.down else 200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def publishing():
    with Issuer() as issuer:
        threading.Thread(target=issuer.serve_forever, args=[0.01]).start()
        yield issuer
        issuer.shutdown()
