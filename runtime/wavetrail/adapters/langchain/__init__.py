"""Record the calls that LangChain makes inside any step. It needs only `langchain_core`, and patches nothing."""
