from dospa.cli import main

main()
