from fwerbayes.cli import main

main()
