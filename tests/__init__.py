from pathlib import Path

ROOT = Path(__file__).parents[1]
# The tests' servers have no TLS, and each HTTP client would take a while to load the machine's certificates.
NO_CERTIFICATES = {"SSL_CERT_DIR": "no-certificates"}
