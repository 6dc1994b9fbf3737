"""What a RASP program is: a graph of s-ops and selectors, with the code that builds it and runs it on inputs."""
