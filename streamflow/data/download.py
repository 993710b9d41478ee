"""Fetching an http(s) input."""

from __future__ import annotations

import asyncio
import os
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import urlopen

import aiofiles

from streamflow.core.errors import InputError

_CHUNK = 2**20


async def download(url: str, path: str) -> bool:
    """Save `url` at `path`, which appears only when complete. False if the server has no such file."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        with await asyncio.to_thread(urlopen, url, timeout=60) as response:
            async with aiofiles.open(f"{path}.part", "wb") as file:
                while chunk := await asyncio.to_thread(response.read, _CHUNK):
                    await file.write(chunk)
            if response.length:
                raise InputError(f"the download of {url} ended {response.length} bytes early")
    except (OSError, HTTPException, ValueError) as error:
        if isinstance(error, HTTPError) and error.code in (404, 410):
            return False
        raise InputError(f"cannot download {url}: {error}") from error
    os.rename(f"{path}.part", path)
    return True
