from _calve_command import main

main()
