from ptrue.cli import main

main()
