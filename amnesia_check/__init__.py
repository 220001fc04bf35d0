"""What judges a bot, with no Jupyter and no LangChain. Users reach it through `labsupport`."""
