"""Certificates and tokens for tests, made with the openssl program."""

import subprocess
from types import SimpleNamespace

TOKEN = "a-token-that-must-stay-secret"


def make(folder):
    """An authority, what it signed for a daemon and for a client, and a stranger's own."""

    def issue(name, *more):
        key, certificate = folder / f"{name}.key", folder / f"{name}.crt"
        command = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
        ]
        command += ["-nodes", "-subj", f"/CN={name}", "-keyout", key, "-out", certificate, *more]
        subprocess.run(command, check=True, capture_output=True)
        return certificate, key

    authority, secret = issue("authority")
    signed = ["-CA", authority, "-CAkey", secret, "-addext", "basicConstraints=CA:FALSE"]
    server = issue("daemon", *signed, "-addext", "subjectAltName=DNS:opwell.test,IP:127.0.0.1")
    (folder / "token").write_text(f"{TOKEN}\r\n")
    return SimpleNamespace(
        authority=authority,
        server=server,
        flags=[f"--tls-cert={server[0]}", f"--tls-key={server[1]}"],
        client=issue("client", *signed),
        stranger=issue("stranger"),
        token=folder / "token",
    )
