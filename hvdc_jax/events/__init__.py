"""What happened around a converter, by the measures of protection engineering. Nothing here is learned."""
