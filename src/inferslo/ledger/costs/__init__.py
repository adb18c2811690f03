"""What requests and hardware have cost, and what spend budgets have used."""
