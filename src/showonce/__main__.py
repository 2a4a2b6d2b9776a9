from showonce.cli.app import main

main()
