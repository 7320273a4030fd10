from sem.cli.main import main

main()
