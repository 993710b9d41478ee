import shutil

from tests.support.project import REPOSITORY


def test_the_hybrid_example_spans_three_machines(project, home, start_host):
    for name in ("hybrid", "read-quality"):
        shutil.copytree(REPOSITORY / "examples" / name, project / name, ignore=shutil.ignore_patterns(".streamflow"))
    hosts = {name: start_host(name) for name in ("lab", "gateway", "compute")}
    (home / ".ssh/known_hosts").write_text("".join(host.known_hosts_line for host in hosts.values()))
    (home / ".ssh/config").write_text(
        "".join(
            f"Host {name}\n HostName 127.0.0.1\n Port {host.port}\n User root\n IdentityFile {host.key}\n"
            for name, host in hosts.items()
        )
    )
    report = project.streamflow("run", "--outdir", "results", cwd=project / "hybrid").text("report")
    assert report == project.cwl_runner("hybrid/main.cwl", "hybrid/inputs.yml").text("report")
    assert {name: len(host.run("find . -name job.sh").split()) for name, host in hosts.items()} == {
        "lab": 2,
        "gateway": 0,
        "compute": 6,
    }
    assert "Accepted" in hosts["gateway"].log
