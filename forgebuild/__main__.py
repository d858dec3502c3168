from forgebuild.cli.main import main

main()
