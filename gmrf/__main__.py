from gmrf.cli import main

raise SystemExit(main())
