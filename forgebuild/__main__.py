from forgebuild.cli.main import main

main(prog_name="forgebuild")
