from huberfit.cli import main

main()
