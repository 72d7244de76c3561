from chainsweep.cli import app

app(prog_name="chainsweep")
