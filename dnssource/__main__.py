from dnssource.cli import main

raise SystemExit(main())
