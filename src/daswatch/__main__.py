from daswatch.cli import main

main()
