"""A private authority, and certificates from it for loopback."""

import subprocess

from tests.support.needs import debian_program

_NEW = ("req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2")


def openssl(folder, *arguments):
    command = [debian_program("openssl", "openssl"), *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def issue(folder):
    """Write a new `ca.crt`, `tls.crt` and `tls.key`, and return the `tls:` setting that names them."""
    usage = ("-addext", "keyUsage=critical,keyCertSign")
    openssl(folder, *_NEW, *usage, "-subj", "/CN=authority", "-keyout", "ca.key", "-out", "ca.crt")
    leaf = ("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE")
    signed = ("-CA", "ca.crt", "-CAkey", "ca.key")
    openssl(folder, *_NEW, *leaf, *signed, "-subj", "/CN=agent", "-keyout", "tls.key", "-out", "tls.crt")
    return "tls: {certificate: tls.crt, key: tls.key}"
