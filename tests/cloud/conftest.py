from tests.containers.conftest import docker, docker_service

__all__ = ["docker", "docker_service"]
