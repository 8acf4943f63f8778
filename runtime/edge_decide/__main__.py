from edge_decide.commands.main import main

raise SystemExit(main())
