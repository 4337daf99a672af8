from sciproctor.cli.main import main

main()
