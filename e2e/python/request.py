"""LIBRARY METHOD URL BODY: sends a request with a library's default settings."""

import importlib
import sys
import urllib.error
import urllib.request

library, method, url, body = sys.argv[1:]
headers = {"Content-Type": "application/json"}

if library == "urllib":
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, body.encode(), headers, method=method))
    except urllib.error.HTTPError as error:
        response = error
    status, text = response.status, response.read().decode()
else:
    # httpx gives up after five seconds by default, which is less than people need.
    payload = {"content": body, "timeout": None} if library == "httpx" else {"data": body}
    response = importlib.import_module(library).request(method, url, headers=headers, **payload)
    status, text = response.status_code, response.text

print(status, text)
sys.exit(status >= 400)
